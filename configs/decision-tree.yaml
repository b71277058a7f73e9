# Split by information gain, then cut back to the size that is best on dev.
data: ../datasets/election.csv
target: vote
algorithm: decision-tree
params: {criterion: entropy, prune: auto}
