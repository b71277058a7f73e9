# The usual starting point: default boosting on a 60/20/20 split.
#   mlcli train -c configs/penguins.yaml
data: ../datasets/penguins.csv  # relative to this file
target: species
split: 60/20/20  # train, dev, test
algorithm: gradient-boosting
