# Random cuts give a smoother fit than a random forest's best cuts.
data: ../datasets/penguins.csv
target: body_mass_g
algorithm: extra-trees
params: {trees: 200, min_leaf: 3}
