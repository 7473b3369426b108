#!/bin/sh
# What an administrator does once. It leaves each application's token, and the partner's signing secret, in this folder.
#
# Usage: setup.sh PARTNER_URL

set -eu

towpath app create shop --json > shop.json
towpath app create back-office --json > back-office.json

# The shop may only publish, and the back office only subscribe. No card number is stored, and each order can be traced.
towpath topic create orders --partitions 3 --app shop --permission publish --sensitive-field card --logging
towpath grant set orders --app back-office --subscribe

# An order that fails three times becomes a dead letter. Until then it holds back only messages with its key.
towpath sub create orders invoices --order key --retry 200ms,200ms
towpath sub create orders packing

# A post that fails is tried again after 1, 2, 4 seconds and so on, for a day.
towpath sub create orders partner --url "$1" --retry decay --json > partner.json
