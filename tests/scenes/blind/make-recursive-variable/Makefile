ifdef FIXED
STAMP := $(shell sha256sum assets/* | cksum | cut -d' ' -f1)
else
STAMP = $(shell sha256sum assets/* | cksum | cut -d' ' -f1)
endif

PAGES := $(patsubst pages/%.in,site/%.html,$(wildcard pages/*.in))

all: $(PAGES)

site/%.html: pages/%.in | site
	sed 's/@STAMP@/$(STAMP)/' $< >$@

site:
	mkdir $@

.PHONY: all
