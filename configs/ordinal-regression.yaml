# Party identification runs from 0 to 6. Numbers give their own order; for words, add `order`.
data: ../datasets/election.csv
target: PID
algorithm: ordinal-regression
params: {l2: 1e-3}
