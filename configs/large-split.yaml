# With many rows, 1% is enough for dev and for test, and the rest can be learned from.
data: ../datasets/doctor_visits.csv
target: mdvis
task: regression
split: 98/1/1
algorithm: gradient-boosting
params: {trees: 300, leaves: 31, learning_rate: 0.05}
