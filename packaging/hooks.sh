#!/bin/sh
# What both packages do around an upgrade or a removal. Installing starts and enables nothing, and
# no failure of systemd's holds up the package manager.

# In an image's chroot there is no service manager to talk to.
tell_systemd() {
	if [ -d /run/systemd/system ]; then systemctl "$@" || true; fi
}

openibd_hook=/usr/libexec/ibmcast/openibd-hook

# openibd has one file for each hook, and a site's own comes first.
link_openibd_hooks() {
	[ -d /etc/infiniband ] || return 0
	for link in /etc/infiniband/pre-stop-hook.sh /etc/infiniband/post-start-hook.sh; do
		[ -e "$link" ] || ln -s "$openibd_hook" "$link" || true
	done
}

unlink_openibd_hooks() {
	for link in /etc/infiniband/*-hook.sh; do
		if [ "$(readlink "$link")" = "$openibd_hook" ]; then rm "$link"; fi
	done
}

after_install() {
	link_openibd_hooks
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
	unlink_openibd_hooks
	rm -rf /run/ibmcast
	tell_systemd daemon-reload
}
