# Each penguin as two codes. Without `task`, predict also flags the rows that are rebuilt worst.
data: ../datasets/penguins.csv
drop: [year]
task: reduction
algorithm: autoencoder
params: {components: 2, hidden: [32]}
