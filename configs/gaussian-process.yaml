# A smooth fit that learns how far along each column the target stays alike.
data: ../datasets/penguins.csv
target: body_mass_g
algorithm: gaussian-process
params: {iterations: 50}
