"""A short analysis that passes through every dependency. It writes to the current folder."""

from pathlib import Path

import numpy as np
import pyreadstat
from distributed import LocalCluster

import pepbayes as pb
from pepbayes.cli import main

data = pb.datasets.growth()[["y", "GDP60", "LifeExp", "EquipInv", "Mining"]]
data.to_csv("growth.csv", index=False)
data.to_parquet("growth.parquet")
pyreadstat.write_sav(data, "growth.sav")
pyreadstat.write_dta(data, "growth.dta")
for ending in ("csv", "parquet", "sav", "dta"):
    np.testing.assert_allclose(pb.read_table(f"growth.{ending}"), data)
workbook = pb.read_table(Path(__file__).with_name("numbers.xlsx"))
assert workbook.to_dict("list") == {"x": [1, 2, 4], "y": [0.5, 1.5, 1]}

formula = "y ~ GDP60 * LifeExp + poly(EquipInv, 2) + C(Mining > 0.02)"
command = ["select", "growth.csv", formula, "--coefficients"]
assert main([*command, "--save", "linear.pepbayes", "--report", "linear.html"]) == 0
assert main(["predict", "linear.pepbayes", "growth.csv", "-o", "predicted.csv"]) == 0
assert main([*command, "--max-size", "2.7"]) == 2
assert "image/svg" in Path("linear.html").read_text(encoding="utf-8")

linear = pb.select(formula, data)
assert pb.load("linear.pepbayes").inclusion.equals(linear.inclusion)
assert "posterior" in linear.to_arviz().children
assert "GDP60" in pb.estimators.PEPRegressor().fit(data.iloc[:, 1:], data["y"]).feature_names_in_

local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
with LocalCluster(n_workers=1, processes=False, protocol="tcp", **local) as cluster:
    sampling = ["--method", "mcmc", "--scheduler", cluster.scheduler_address]
    assert main([*command, *sampling, "--save", "sampled.pepbayes"]) == 0
sampled = pb.load("sampled.pepbayes")
assert (abs(sampled.inclusion - linear.inclusion) < 4 * sampled.settings.precision).all()
assert sampled.diagnostics().notna().any(axis=None)

logistic = pb.select("y ~ .", data.assign(y=data["y"] > data["y"].median()), "binomial")
logistic.save("logistic.pepbayes")
assert pb.load("logistic.pepbayes").predict(data).equals(logistic.predict(data))
assert logistic.inclusion["EquipInv"] > 0.9
print("The lowest versions work.")
