beside: {members: [knn, decision-tree], weights: [1, 1]}
other: {members: [knn, naive-bayes], weights: [3, 1], members_params: {knn.k: 1}}
