"""A user's program, written against the first release. `answers.json` is what that printed."""

import json

import cvxpy as cp
import numpy as np

import kerneldro as kd

rng = np.random.default_rng(0)
x = rng.normal(size=(120, 3))
y = x @ [1, -2, 0.5] + rng.normal(size=120)
rows, labelled = np.column_stack([x, y]), np.column_stack([x, np.sign(y)])
balls = [
    None,
    kd.MMDBall(0.05, kernel=kd.LaplaceKernel(2.0)),
    kd.MMDBall(0.05),
    kd.WassersteinBall(0.1, domain="support"),
    kd.ChiSquareBall(0.1),
    kd.ChiSquareBall(0.1, form="pearson"),
    kd.KLBall(0.1),
]
answers = []
for loss, data in [
    (kd.SquaredError(l2=0.1), rows),
    (kd.Pinball(0.8), rows),
    (kd.Logistic(l2=0.01), labelled),
    (kd.Hinge(l2=0.01), labelled),
    (kd.QuadraticLinear(np.ones(3)), x + 1),
]:
    answers += [kd.solve(loss, data, ball, tol=1e-8).value for ball in balls]
own = kd.ConvexLoss(lambda theta, z: cp.abs(z[:, 0] - theta[0]), 1, lambda theta: [theta >= 1])
answers += [each.value for each in kd.solve_path(own, x[:20], kd.KLBall(), [0.3, 0])]
answers += [kd.worst_case(kd.AbsoluteError(), np.ones(4), rows, kd.WassersteinBall(0.1)).value]
answers += [*kd.DRORegressor(random_state=0).fit(x, y).coef_]
answers += [*kd.DROClassifier(ball="kl", random_state=0).fit(x, y > 0).predict_proba(x[:2])[:, 0]]
answers += [kd.mmd(x[:50], x[50:]), kd.bounds.mmd_radius(n=50, delta=0.05)]
if __name__ == "__main__":
    print(json.dumps(answers, indent=0))
