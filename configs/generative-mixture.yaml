# A synthetic table in which 95% of the targets are blank. Those rows still shape the classes.
data: ../datasets/synthetic_three_groups.csv
target: group
split: 50/50
algorithm: generative-mixture
params: {components: 3, iterations: 10}
