# Classic AdaBoost: up to 50 trees of one question each. The default trees are deeper.
data: ../datasets/election.csv
target: vote
algorithm: adaboost
params:
  base_params: {max_depth: 1}
  trees: 50
