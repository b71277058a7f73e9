# Four measurements of a penguin, as the fewest components that hold 85% of their variance.
# `mlcli predict` then writes pc1, pc2, ... for each row.
data: ../datasets/penguins.csv
drop: [species, island, sex, year]
algorithm: pca
params: {components: 0.85}
