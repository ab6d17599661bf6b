# Every target installs what it needs into .venv first.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo ,gpu)
INSTALLED := $(VENV)/.installed

quote = '$(subst ','\'',$(1))'
option = $(if $(2),$(1) $(call quote,$(patsubst ~/%,$(HOME)/%,$(2))))
# DATA may name several folders, joined by colons, and each may hold spaces.
data_options = $(subst :,' --data ',$(call option,--data,$(subst :~/,:$(HOME)/,$(DATA))))
train = $(BIN)/fundus-tf train $(data_options) $(call option,--preset,$(PRESET))
set_options = $(foreach change,$(SET),--set $(call quote,$(change)))
study = $(or $(OUT),runs/$@)
study_path = $(call option,,$(study)/$(1))
# $(call study_run,RECIPE,RUN,KEY=VALUE ...,OPTIONS). Status 1 says that a photograph was left out.
study_run = $(train) $(1) $(foreach change,$(3),--set $(change)) $(set_options) $(4) \
  --out $(call study_path,$(2)) || [ $$? = 1 ] || exit;
study_compare = $(BIN)/fundus-tf compare $(foreach run,$(1),$(call study_path,$(run))) \
  $(call option,--out,$(study))
# What makes a study quick. Naming a PRESET leaves it out.
if_default = $(if $(PRESET),,$(1))

.PHONY: help install demo test lint benchmark \
  study-rcar study-fgmas study-ammf study-melcnet study-quality

help:
	@echo "make demo                          segment the sample photograph"
	@echo "make recipe-rcar-drive DATA=DIR    train, evaluate and export [PRESET=P] [OUT=RUN] [SET='K=V ...']"
	@echo "make study-rcar DATA=DIR           a paper's ablations, at equal budgets; also study-fgmas,"
	@echo "                                   study-ammf, study-melcnet and study-quality [RUNS='A B']"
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
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The tool that framing is timed against gets an environment of its own.
PEERS := $(VENV)/peers
$(PEERS)/.installed:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet retinalysis-fundusprep==1.3.0
	@touch $@

large = $(call option,--large,$(DATA))
benchmark: $(INSTALLED) $(PEERS)/.installed
	$(BIN)/python benchmarks/framing.py $(large) --peer $(PEERS)/bin/python
	$(BIN)/python benchmarks/start_up.py
	$(BIN)/python benchmarks/interfaces.py $(large) $(call option,--small,$(SMALL))
	$(BIN)/python benchmarks/papers.py $(large)
	$(BIN)/python benchmarks/bootstrap.py
	$(BIN)/python benchmarks/fine_tuning.py
	$(BIN)/python benchmarks/scale.py

recipe-%: $(INSTALLED)
	$(train) $* $(set_options) $(call option,--out,$(OUT))

study-rcar: RUNS = rcar-unet se-resunet rca-unet attention-unet unet segnet fcn
study-rcar: $(INSTALLED)
	$(foreach run,$(RUNS),$(call study_run,rcar-drive,$(run),$(call if_default,steps=1500) network=$(run)))
	$(call study_compare,$(RUNS))

# RUNS may also name any other K, as in k2, and the control, random.
study-fgmas: RUNS = k0 k3
study-fgmas: $(INSTALLED)
	$(foreach run,$(RUNS),$(call study_run,fgmas-idrid,$(run),\
	  $(if $(filter random,$(run)),random_crops=true,regions=$(run:k%=%))))
	$(call study_compare,$(RUNS))

# RUNS may also name m2, m3 and m4.
study-ammf: RUNS = m1 ammf
study-ammf: $(INSTALLED)
	$(foreach run,$(RUNS),$(call study_run,ammf-idrid,$(run),ablation=$(run:ammf=none)))
	$(call study_compare,$(RUNS))

# Without the second stem convolution, the input is half as wide.
one_stem = second_stem=false frame_size=$(if $(filter paper,$(PRESET)),224,160)
melcnet_pp-lcnet = $(one_stem) inception=false two_path=false
melcnet_inception-only = $(one_stem) two_path=false
melcnet_attention-only = $(one_stem) inception=false
melcnet_input-only = inception=false two_path=false
# RUNS may also name those three ablations, and any value of the network setting.
study-melcnet: RUNS = pp-lcnet melcnet
study-melcnet: $(INSTALLED)
	$(foreach run,$(RUNS),$(call study_run,melcnet-odir,$(run),$(or $(melcnet_$(run)),network=$(run))))
	$(call study_compare,$(RUNS))

VGG ?= timm/vgg16.tv_in1k
quality_vgg-fused = backbone=$(VGG)
quality_vgg-cnn = backbone=$(VGG) features=cnn
reuse_vgg = --set steps=0 --set init=$(strip $(call study_path,vgg-fused))
quality_saliency = features=saliency
quality_efficientnet-b0-fused = backbone=timm/efficientnet_b0.ra_in1k
quality_resnet50-fused = backbone=timm/resnet50.a1_in1k
study-quality: RUNS = vgg-fused vgg-cnn saliency efficientnet-b0-fused resnet50-fused
study-quality: $(INSTALLED)
	$(foreach run,$(RUNS),$(call study_run,quality-deepdrid,$(run),\
	  $(call if_default,frozen_stages=4 steps=120 validations=1) $(quality_$(run)),\
	  $(if $(filter vgg-cnn,$(run)),$(reuse_vgg))))
	$(call study_compare,$(RUNS))
