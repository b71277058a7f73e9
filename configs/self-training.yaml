# penguins.csv with the species blanked in all but 52 random rows. A blank marks an unlabelled row.
data: ../datasets/penguins_few_labels.csv
target: species
algorithm: self-training
params: {base: logistic-regression, rounds: 5}
