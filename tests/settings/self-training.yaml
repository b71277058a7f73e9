other: {base: knn, base_params: {l2: 1}}
