beside: {k: 6, restarts: 1}
other: {iterations: 1, tolerance: 0.5, restarts: 20, variance_floor: 1}
