# Reports an out-of-bag score: each train row predicted by the trees that never saw it.
data: ../datasets/penguins.csv
target: body_mass_g
algorithm: random-forest
params: {trees: 200, min_leaf: 3}
