# Blend three algorithms with weights chosen on dev, then fit the blend again on train+dev.
data: ../datasets/election.csv
target: vote
algorithm: ensemble
params:
  members: [logistic-regression, random-forest, gradient-boosting]
