# A full covariance lets a cluster lie along a slant. With no k, it is chosen by BIC.
data: ../datasets/penguins.csv
target: species
drop: [year, island, sex]
algorithm: gaussian-mixture
params: {k: 3, covariance: full}
