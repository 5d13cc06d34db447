# A sweep for a cluster: 1,200 jobs and 7.8 million solves.
outdir: runs/cluster

figure2:
  B: [1]
  d: [2, 5, 10, 20, 50, 100]
  n: [10, 20, 50, 100, 200, 500, 1000, 2000]
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24]
