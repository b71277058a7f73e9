# Flag the oddest 1% of 20,000 people, by their health, their insurance and their doctor visits.
data: ../datasets/doctor_visits.csv
algorithm: isolation-forest
params: {contamination: 0.01, trees: 200}
