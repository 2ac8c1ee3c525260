# Builds the programs that tests trace, into the current directory. The guest has them on its PATH.
# They keep these flags whatever ptd is built with, so that they run the same instructions every time.

source := $(dir $(lastword $(MAKEFILE_LIST)))
VPATH := $(source)
CFLAGS := -std=gnu11 -D_GNU_SOURCE -O1 -g -pthread -Wall -Wextra

headers := $(wildcard $(source)*.h)
names := $(basename $(notdir $(wildcard $(source)*.c)))
libraries := $(addsuffix .so,$(filter lib%,$(names)))
programs := $(filter-out lib%,$(names))

# What most tests compare with is single-stepped here, once, and not in each guest. A plus stands for a blank.
truths := $(patsubst %,truth/%.0,bare-sort bare-walk bare-walk+60)

all: $(programs) $(libraries) $(truths) use-vdso-static use-vdso-no-pie

.DELETE_ON_ERROR:
truth/%.0: single-step bare-sort bare-walk
	mkdir -p truth
	./single-step truth/$* ./$(subst +, ,$*)

# Without libc, a program is short enough to be single-stepped from its first instruction.
bare-%: CFLAGS += -static -nostdlib -fno-pie -no-pie -fno-stack-protector

%: %.c $(headers)
	gcc $(CFLAGS) -o $@ $< $(LDLIBS)

%-static: %.c $(headers)
	gcc $(CFLAGS) -static -o $@ $<

%-no-pie: %.c $(headers)
	gcc $(CFLAGS) -fno-pie -no-pie -o $@ $<

%.so: %.c $(headers)
	gcc $(CFLAGS) -shared -fPIC -o $@ $<
