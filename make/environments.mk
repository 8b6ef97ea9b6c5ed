# One scenario in each kind of deployment. `make environments` runs them all; docs/running.md lists them.

ENVIRONMENTS := hosts cluster connect staging spark35 spark4 wheel git mlflow sockets
SCENARIO := tests/environments/scenario.py
PACKED := out/environments
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check

# What each extra environment, .venv-NAME, is given.
spark35_PACKAGES := "pyspark==3.5.*" setuptools --editable .
mlflow_PACKAGES := mlflow-skinny --editable .
pex_PACKAGES := pex
installed_PACKAGES := pip

.PRECIOUS: .venv-%/ready
.venv-%/ready: pyproject.toml | $(INSTALLED)
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python $(PIP_INSTALL) $($*_PACKAGES)
	touch $@

.PHONY: environments packed-wheel $(ENVIRONMENTS:%=test-%)
environments: $(ENVIRONMENTS:%=test-%)  ## Fit, score, save and load in every kind of deployment

packed-wheel: $(INSTALLED)
	rm -rf $(PACKED) build
	$(VENV)/bin/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir $(PACKED) .

test-hosts: $(INSTALLED)  ## On two workers that share no disk, while executors are held, killed and removed
	timeout 600 $(VENV)/bin/python $(SCENARIO) --hosts

test-cluster: packed-wheel .venv-pex/ready  ## On local-cluster, shipped as a PEX, with no writable numba cache
	.venv-pex/bin/pex $(PACKED)/sparkcart-*.whl --exclude pyspark --inherit-path=fallback --no-compress \
		--use-pip-config --output-file $(PACKED)/sparkcart.pex
	timeout 900 $(VENV)/bin/python $(SCENARIO) --pex $(PACKED)/sparkcart.pex

$(VENV)/connect-ready: $(INSTALLED)
	$(VENV)/bin/python $(PIP_INSTALL) "pyspark[connect]"
	touch $@

test-connect: $(VENV)/connect-ready  ## Under Spark Connect, against PySpark's own server
	timeout 900 $(VENV)/bin/python $(SCENARIO) --connect

test-staging: $(VENV)/connect-ready  ## Under Connect on a host that refuses persist, through stagingDir
	timeout 900 $(VENV)/bin/python $(SCENARIO) --connect --no-persist

test-spark35: .venv-spark35/ready  ## On PySpark 3.5, with ANSI mode off and on
	timeout 900 .venv-spark35/bin/python $(SCENARIO) --ansi false
	timeout 900 .venv-spark35/bin/python $(SCENARIO) --ansi true

test-spark4: $(INSTALLED)  ## On the newest PySpark 4, with ANSI mode off and on
	timeout 900 $(VENV)/bin/python $(SCENARIO) --ansi false
	timeout 900 $(VENV)/bin/python $(SCENARIO) --ansi true

test-wheel: packed-wheel .venv-installed/ready  ## Installed from a wheel, outside the checkout
	.venv-installed/bin/python -m pip uninstall --quiet --yes sparkcart
	.venv-installed/bin/python $(PIP_INSTALL) $(PACKED)/sparkcart-*.whl
	timeout 900 .venv-installed/bin/python $(SCENARIO) --installed

test-git: .venv-installed/ready  ## The last commit, installed from a git URL
	.venv-installed/bin/python -m pip uninstall --quiet --yes sparkcart
	.venv-installed/bin/python $(PIP_INSTALL) "git+file://$(CURDIR)"
	timeout 900 .venv-installed/bin/python $(SCENARIO) --installed

test-mlflow: .venv-mlflow/ready  ## A pipeline that holds the model, through MLflow
	timeout 900 .venv-mlflow/bin/python $(SCENARIO) --mlflow

test-sockets: $(INSTALLED)  ## Thirty fits that fill the socket buffers, on Spark's default settings
	timeout 900 $(VENV)/bin/python $(SCENARIO) --sockets
