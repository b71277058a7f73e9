# Distances need like scales. Robust scaling uses the median and quartiles of the train rows.
data: ../datasets/penguins.csv
target: species
drop: [year]
scale: robust
algorithm: knn
params: {k: 7, weights: distance}
