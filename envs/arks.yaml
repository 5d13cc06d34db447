# Written by `make pins`.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - clarabel==0.11.1
  - cvxpy==1.9.2
  - highspy==1.15.1
  - joblib==1.6.0
  - jsonschema==4.26.0
  - matplotlib-base==3.11.2
  - numpy==2.4.6
  - pandas==3.0.6
  - pyyaml==6.0.3
  - scikit-learn==1.9.1
  - scipy==1.17.1
  - threadpoolctl==3.7.0
  - pytorch==2.13.0
