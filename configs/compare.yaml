# Rank a few algorithms by five-fold cross-validation.
#   mlcli compare -c configs/compare.yaml
data: ../datasets/election.csv
target: vote
algorithms: [logistic-regression, naive-bayes, knn, random-forest]
params: {knn.k: 15}
cv: 5
metric: roc_auc
