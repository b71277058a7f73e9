# Households whose food bill is odd for their income. A full covariance sees the combination.
data: ../datasets/engel.csv
split: 100
algorithm: gaussian-anomaly
params: {covariance: full, contamination: 0.02}
