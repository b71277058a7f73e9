other: {batch_size: 50, expert_rows: 60}
