# A synthetic table: three Gaussian clouds, with `kind` left blank in about 94% of the rows.
data: ../datasets/synthetic_clouds.csv
target: kind
algorithm: transductive-svm
