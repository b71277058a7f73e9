# Every combination of the grid's lists. Run it again after a stop, and it does only what is missing.
#   mlcli batch configs/batch.yaml
data: ../datasets/penguins.csv
target: species
grid:
  algorithm: [knn, logistic-regression, random-forest]
  params.k: [1, 5, 25]  # only knn has k, so the others run once a seed
  seed: [0, 1, 2]
keep: 2  # the models of the two best runs; every run's record stays
timeout: 60  # seconds a run
