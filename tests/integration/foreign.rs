//! Rules, routes and policies that others put on the cluster's resources.
