other: {base: knn, base_params: {max_depth: 2}}
