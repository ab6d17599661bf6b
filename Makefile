# Every target installs what it needs into .venv first.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo ,gpu)
INSTALLED := $(VENV)/.installed
STUDY_NETWORKS := rcar-unet se-resunet rca-unet attention-unet unet segnet fcn

quote = '$(subst ','\'',$(1))'
option = $(if $(2),$(1) $(call quote,$(patsubst ~/%,$(HOME)/%,$(2))))
# DATA may name several folders, joined by colons, and each may hold spaces.
data_options = $(subst :,' --data ',$(call option,--data,$(subst :~/,:$(HOME)/,$(DATA))))
train = $(BIN)/fundus-tf train $(data_options) $(call option,--preset,$(PRESET))
set_options = $(foreach change,$(SET),--set $(call quote,$(change)))
study = $(or $(OUT),runs/study-rcar)

.PHONY: help install demo test lint benchmark study-rcar

help:
	@echo "make demo                          segment the sample photograph"
	@echo "make recipe-rcar-drive DATA=DIR    train, evaluate and export [PRESET=P] [OUT=RUN] [SET='K=V ...']"
	@echo "make study-rcar DATA=DIR           RCAR-UNet against its baselines, at equal budgets"
	@echo "make install | test | lint | benchmark"

install: $(INSTALLED)

$(INSTALLED): setup.cfg constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev$(GPU)]'
	@touch $@

demo: $(INSTALLED)
	$(BIN)/fundus-tf predict $(call option,--out,$(or $(OUT),demo))

test: $(INSTALLED)
	$(BIN)/python -m pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(INSTALLED)
	$(BIN)/python benchmarks/predict.py $(call option,--photographs,$(DATA))
	$(BIN)/python benchmarks/bootstrap.py

recipe-%: $(INSTALLED)
	$(train) $* $(set_options) $(call option,--out,$(OUT))

study-rcar: $(INSTALLED)
	for network in $(STUDY_NETWORKS); do \
	  $(train) rcar-drive $(if $(PRESET),,--set steps=1500) $(set_options) --set network=$$network \
	    $(call option,--out,$(study))/$$network || exit; \
	done
	$(BIN)/fundus-tf compare $(foreach n,$(STUDY_NETWORKS),$(call option,,$(study)/$(n))) \
	  $(call option,--out,$(study))
