# scripts/package defines the package_ macros, and lays out the files and the scriptlets.

# What RHEL 8 reads, whichever rpm builds it.
%global _binary_payload w9.gzdio
%global _binary_filedigest_algorithm 8
%global _build_id_links none
%global __os_install_post %{nil}

Name: ibmcast
Version: %{package_version}
Release: %{package_release}
Summary: Multicast join agent for InfiniBand compute nodes
License: MIT OR Apache-2.0
Packager: The ibmcast authors
# Loaded at run time, so rpm does not find them by itself.
Requires: libibverbs.so.1()(64bit) libibumad.so.3()(64bit)
# That is rdma-core 31. Before 30, librdmacm knows only the adapters of its first call.
Requires: librdmacm.so.1(RDMACM_1.3)(64bit)
Recommends: rdma-core kmod iproute-tc

%description
Decides which IPoIB multicast groups a node's senders may create, joins them
at the subnet administrator, and says in plain words why multicast fails.

%install
cp -a %{package_work}/root/. %{buildroot}

%post -f %{package_work}/post

%preun -f %{package_work}/preun

%postun -f %{package_work}/postun

%files
%defattr(-,root,root,-)
%dir /etc/ibmcast
%dir /etc/ibmcast/conf.d
%config(noreplace) /etc/ibmcast/ibmcast.toml
/usr/bin/ibmcast
/usr/lib/systemd/network/*
/usr/lib/systemd/system/*
/usr/lib/udev/rules.d/*
/usr/libexec/ibmcast
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
/usr/share/ibmcast
%doc /usr/share/doc/ibmcast
%doc /usr/share/man/man1/*
