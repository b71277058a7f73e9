# Numbers are Gaussian and categories are counted, in one model.
data: ../datasets/penguins.csv
target: species
algorithm: naive-bayes
params: {smoothing: 1}
