# c is fixed here. gamma is left automatic, so it is chosen on held-out train rows.
data: ../datasets/penguins.csv
target: species
drop: [year]
algorithm: svm
params: {kernel: rbf, c: 10}
