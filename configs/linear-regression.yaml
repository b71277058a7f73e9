# One variable, fitted by batch gradient descent so that the cost curve can be watched.
data: ../datasets/engel.csv
target: foodexp
algorithm: linear-regression
params:
  solver: gradient-descent
  learning_rate: 0.1
  epochs: 200
