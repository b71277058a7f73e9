beside: {kernel: polynomial}
