# A synthetic grid: S start, G goal, H hole, # wall, ~ ice, . floor.
# The short way is over ice, which the agent learns to cross facing away from the holes.
data: ../datasets/synthetic_grid.csv
algorithm: q-learning
params: {episodes: 2000}
