# Two small layers with dropout. Training stops once dev no longer gains, and keeps its best epoch.
data: ../datasets/election.csv
target: vote
algorithm: neural-network
params:
  hidden: [64, 32]
  dropout: 0.2
  epochs: 100
  learning_rate: 0.003
