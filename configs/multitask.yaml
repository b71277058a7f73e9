# Classes and numbers share one network's layers. A row with a blank target still teaches the others.
data: ../datasets/penguins.csv
target: [species, body_mass_g, flipper_length_mm]
algorithm: neural-network
params: {hidden: [64, 64]}
