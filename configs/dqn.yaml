# Learn when to run, service or replace a machine, from a synthetic log of its steps.
# To learn by playing instead, replace `data` with `env: CartPole-v1` and remove `params`.
data: ../datasets/synthetic_machine_log.csv
algorithm: dqn
params: {hidden: [32], discount: 0.9, episodes: 50}
