# Two classes, with the decision threshold chosen on dev and saved in the model.
data: ../datasets/election.csv
target: vote
algorithm: logistic-regression
params: {l2: 1e-3}
threshold: f1
