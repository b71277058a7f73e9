# With no k, it is chosen by silhouette. The target is only scored against, never trained on.
data: ../datasets/penguins.csv
target: species
drop: [year, island, sex]
algorithm: kmeans
params: {restarts: 10, init: k-means++}
