"""What a user would write to fit a table with a date and a category:  python sales_script.py FILE"""

import sys

import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

path = sys.argv[1]
frame = (
    pd.read_excel(path, engine="calamine")
    if path.endswith("xlsx")
    else pd.read_csv(path, parse_dates=["date"])
)
y, dates = frame.pop("y"), frame.pop("date")
frame = pd.get_dummies(
    frame.assign(day=(dates - dates.min()).dt.days, weekday=dates.dt.weekday.astype("category"))
)
X, X_test, y, y_test = train_test_split(frame, y, test_size=0.2, random_state=0)
print(((LinearRegression().fit(X, y).predict(X_test) - y_test) ** 2).mean())
