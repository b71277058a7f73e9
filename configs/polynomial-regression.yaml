# Squares and products of the numbers, held in check by an L2 penalty.
data: ../datasets/penguins.csv
target: body_mass_g
algorithm: linear-regression
params: {degree: 2, l2: 1e-2}
