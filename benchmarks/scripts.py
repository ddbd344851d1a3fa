"""What a user would write instead of an sgdrun command:  python scripts.py NAME ARGUMENT..."""

import sys


def table(path, epochs):
    """pandas and scikit-learn: hold out, standardise, fit, and print the test error."""
    import pandas as pd
    from sklearn.linear_model import SGDRegressor
    from sklearn.model_selection import train_test_split
    from sklearn.preprocessing import StandardScaler

    frame = pd.read_csv(path)
    y = frame.pop("y").to_numpy()
    X, X_test, y, y_test = train_test_split(frame.to_numpy(), y, test_size=0.2, random_state=0)
    scaler = StandardScaler(copy=False)
    model = SGDRegressor(max_iter=int(epochs), tol=None, random_state=0).fit(scaler.fit_transform(X), y)
    print(((model.predict(scaler.transform(X_test)) - y_test) ** 2).mean())


def libsvm(path):
    from sklearn.datasets import load_svmlight_file
    from sklearn.linear_model import SGDClassifier
    from sklearn.model_selection import train_test_split

    X, y = load_svmlight_file(path)
    X.indices, X.indptr = X.indices.astype("int32"), X.indptr.astype("int32")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    model = SGDClassifier(
        "log_loss", alpha=1e-6, max_iter=10, tol=None, fit_intercept=False, random_state=0
    ).fit(X, y)
    print(1 - model.score(X_test, y_test))


def wabbit(path):
    """Ten passes of plain SGD, the first of which writes Vowpal Wabbit's own cache anew."""
    from vowpalwabbit import Workspace

    options = "--sgd -b 20 --loss_function logistic --passes 10 -c -k --holdout_off --quiet -f model.vw"
    Workspace(f"-d {path} {options}").finish()


def wabbit_error(path):
    import numpy as np
    from vowpalwabbit import Workspace

    Workspace(f"-d {path} -t -i model.vw -p scores.txt --quiet").finish()
    print(np.mean((np.loadtxt("scores.txt") > 0) != (np.loadtxt(path, usecols=0) > 0)))


def predict(path, coefficients):
    import numpy as np
    import pandas as pd

    intercept, *weights = np.loadtxt(coefficients)
    pd.DataFrame({"prediction": pd.read_csv(path).drop(columns="y").to_numpy() @ weights + intercept}).to_csv(
        "peer.csv", index=False
    )


def plot(*curves):
    import matplotlib.pyplot as plt
    import numpy as np

    for column in ("train_error", "test_error"):
        plt.figure(layout="constrained")
        for path in curves:
            curve = np.genfromtxt(path, delimiter=",", names=True)
            plt.plot(curve["epoch"], curve[column], label=path)
        plt.legend()
        plt.savefig(f"{column}.png", dpi=200)


if __name__ == "__main__":
    scripts = (table, libsvm, wabbit, wabbit_error, predict, plot)
    {script.__name__: script for script in scripts}[sys.argv[1]](*sys.argv[2:])
