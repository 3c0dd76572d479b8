#!/bin/sh
# What both packages do around an upgrade or a removal. Installing starts and enables nothing, and
# no failure of systemd's holds up the package manager.

# In an image's chroot there is no service manager to talk to.
tell_systemd() {
	if [ -d /run/systemd/system ]; then systemctl "$@" || true; fi
}

after_install() {
	tell_systemd daemon-reload
	tell_systemd try-restart ibmcast.service ibmcast-metrics.service
}

before_removal() {
	set -- ibmcast-wait.service ibmcast-metrics.service ibmcast.service
	systemctl --no-reload --quiet disable "$@" || true
	tell_systemd stop "$@"
	tell_systemd reset-failed 'ibmcast*.service'
}

after_removal() {
	rm -rf /run/ibmcast
	tell_systemd daemon-reload
}
