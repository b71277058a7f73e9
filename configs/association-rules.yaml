# Synthetic shopping baskets, one a line. Rules are mined on all rows unless a split is given;
# with one, each rule's confidence on dev stands beside its confidence on train.
data: ../datasets/synthetic_baskets.csv
split: 70/30
algorithm: association-rules
params: {min_support: 0.03, min_confidence: 0.5}
