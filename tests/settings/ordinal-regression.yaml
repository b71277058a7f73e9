beside: {solver: sgd, epochs: 5}
