# Average 20 nearest-neighbour models, each fitted to a resample of the rows.
# On the command line: -s base=knn -s base.k=9. Without `base`, the members are deep trees.
data: ../datasets/penguins.csv
target: body_mass_g
algorithm: bagging
params:
  base: knn
  base_params: {k: 9}
  trees: 20
